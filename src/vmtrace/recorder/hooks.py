"""Where the recorder gets in front of the interpreter and of libraries, and how it gets out again.

A module is hooked once the program has imported it. Nothing is imported for the sake of a hook.
"""

import sys

from vmtrace.recorder import _core, collecting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

# Builtins, which are redirected in place: module -> {attribute: role}.
BUILTINS = {
    "builtins": {"compile": "compile", "exec": "evaluate", "eval": "evaluate", "__build_class__": "class"},
    "marshal": {"loads": "unmarshal", "load": "unmarshal"},
    "_imp": {"get_frozen_object": "unmarshal"},
    "_symtable": {"symtable": "compile"},
    "sys": {"setswitchinterval": "switch interval"},
    "posix": {"_exit": "exit", "execv": "exit", "execve": "exit"}
    | dict.fromkeys(["waitpid", "wait4", "system", "read", "write", "fsync", "fdatasync"], "block"),
    "time": {"sleep": "block"},
    "select": dict.fromkeys(["select", "epoll.poll", "poll().poll"], "block"),
    "fcntl": dict.fromkeys(["flock", "lockf"], "block"),
    # Buffered files call these only when they go to the system.
    "_io": dict.fromkeys(["FileIO.readinto", "FileIO.write"], "block"),
    "_queue": {"SimpleQueue.get": "block"},
    "_thread": {"_ThreadHandle.join": "block"}
    | dict.fromkeys(["LockType.acquire", "RLock.acquire"], "acquire")
    | dict.fromkeys(["LockType.__enter__", "RLock.__enter__"], "lock"),
    "_socket": dict.fromkeys(["getaddrinfo", "socket.connect", "socket._accept"], "block")
    | dict.fromkeys(["socket.recv", "socket.recv_into", "socket.recvfrom"], "block")
    | dict.fromkeys(["socket.send", "socket.sendall", "gethostbyname"], "block"),
    "_ssl": dict.fromkeys(["_SSLSocket.read", "_SSLSocket.write", "_SSLSocket.do_handshake"], "block"),
    "_sqlite3": dict.fromkeys(["Connection.execute", "Connection.commit", "Cursor.execute"], "block"),
    "psycopg2._psycopg": dict.fromkeys(
        ["cursor.execute", "cursor.executemany", "connection.commit"], "block"
    ),
}

_LOOP = {
    "call_soon": ("soon", 1),
    "call_soon_threadsafe": ("from thread", 1),
    "run_forever": ("loop", 0),
    "create_task": ("task", 0),
}

# Other functions, which are replaced: module -> {attribute: (role, position of the callable argument)}.
FUNCTIONS = {
    "_frozen_importlib": {"_find_and_load": ("import", 0)},
    "re._compiler": {"compile": ("regex", 0)},
    "threading": {"Thread._bootstrap_inner": ("thread", 0)},
    "asyncio.base_events": {
        f"BaseEventLoop.{name}": role for name, role in (_LOOP | {"call_at": ("at", 2)}).items()
    },
    "uvloop": {f"Loop.{name}": role for name, role in (_LOOP | {"call_later": ("later", 2)}).items()},
    "concurrent.futures.thread": {"ThreadPoolExecutor.submit": ("handoff", 1)},
    "psycopg.connection": {"Connection.wait": ("block", 0)},
    "anyio.to_thread": {"run_sync": ("handoff", 0)},
}

_patches: "dict[object, _core.BuiltinPatch | None]" = {}
_replaced: "list[tuple[Any, str, object, object]]" = []


def _owner(module: "ModuleType", path: str) -> "tuple[Any, str]":
    holder, _, attribute = path.rpartition(".")
    if holder == "poll()":  # The module does not show this type. gevent's stand-in is not to be called.
        make = vars(module).get("poll")
        is_builtin = type(make) is type(len)
        return (type(make()) if make and is_builtin else None), attribute
    return (vars(module).get(holder) if holder else module), attribute


def _hook_module(name: str, module: "ModuleType") -> None:
    for path, role in BUILTINS.get(name, {}).items():
        builtin = getattr(*_owner(module, path), None)
        if builtin not in _patches:
            _patches[builtin] = _core.patch_builtin(builtin, role)
        if patch := _patches[builtin]:
            patch.apply()
    for path, (role, position) in FUNCTIONS.get(name, {}).items():
        owner, attribute = _owner(module, path)
        function = getattr(owner, attribute, None)
        if callable(function) and type(function) is not _core.Hook:
            hook = _core.hook_function(function, role, position)
            _replaced.append((owner, attribute, hook, vars(owner).get(attribute)))
            setattr(owner, attribute, hook)


def install(listeners: "dict[str, Callable[[str, ModuleType], None]]") -> None:
    """Each of `listeners` is called with its module, now or once that is imported."""
    everything = dict.fromkeys([*BUILTINS, *FUNCTIONS], _hook_module) | listeners
    everything["_asyncio"] = lambda _, module: _core.follow_tasks(module.Task)
    everything["greenlet"] = lambda _, module: _core.trace_greenlets(module)
    _core.listen_for_imports(everything)
    for name in everything:
        if sys.modules.get(name) is not None:
            _core.announce_module(name, sys.modules[name])
    collecting.start()


def join_running_loop() -> None:
    loop = sys.modules["_asyncio"]._get_running_loop() if "_asyncio" in sys.modules else None
    if loop is not None:
        # The callback that is running was not wrapped, so the next step must come before any wait.
        _core.join_running_loop()
        loop.call_soon(int)


def uninstall() -> None:
    _core.listen_for_imports({})
    _core.stop_tracing_greenlets()
    collecting.stop()
    for patch in _patches.values():
        if patch:
            patch.undo()
    while _replaced:
        owner, attribute, hook, original = _replaced.pop()
        if vars(owner).get(attribute) is not hook:
            continue  # The program wrapped it in turn. Ours passes calls straight through.
        if original is None:
            delattr(owner, attribute)
        else:
            setattr(owner, attribute, original)


def follow_calls(wanted: bool) -> None:
    """Turn the hooks behind the function stats on or off."""
    if sys.version_info >= (3, 12):
        monitoring = sys.monitoring
        tools = {monitoring.get_tool(tool): tool for tool in (3, 4)}
        tool = tools.get("vmtrace", tools.get(None))
        if tool is None:
            if wanted:
                _core.count_lost("function_stats_without_a_free_monitoring_id", 1)
        elif wanted:
            if "vmtrace" not in tools:
                monitoring.use_tool_id(tool, "vmtrace")
            events = 0
            for name, callback in _core.monitoring_callbacks().items():
                events |= getattr(monitoring.events, name)
                monitoring.register_callback(tool, getattr(monitoring.events, name), callback)
            monitoring.set_events(tool, events)
        elif "vmtrace" in tools:
            monitoring.set_events(tool, 0)
            monitoring.free_tool_id(tool)
    else:
        _core.follow_frames()
