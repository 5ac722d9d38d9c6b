# The compiled module is the files of writer/, joined. These are the names that Python code uses.
from vmtrace.recorder.writer.conversion import Conversion as Conversion
from vmtrace.recorder.writer.lines import Output as Output
from vmtrace.recorder.writer.spools import SpoolFile as SpoolFile
