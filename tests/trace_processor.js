// Runs Perfetto's trace processor, which is built as a web worker, as a filter: RPC requests on
// stdin, replies on stdout. Usage: node trace_processor.js FOLDER_OF_ENGINE_BUNDLE
const { readFileSync } = require("node:fs");
const { basename, join } = require("node:path");
const { runInThisContext } = require("node:vm");

const { argv, stdin, stdout } = process;
const load = (name) => readFileSync(join(argv[2], basename(name)));
const bundle = load("engine_bundle.js").toString();

// What the bundle expects of a worker. It refuses to start if it can see Node's `process`.
const worker = {
  self: globalThis,
  process: undefined,
  location: { href: "worker:" },
  WorkerGlobalScope: Object,
  XMLHttpRequest: class {
    open(_method, name) {
      this.response = load(name);
    }
    send() {}
  },
};
Object.assign(globalThis, worker);
console.log = console.error;
runInThisContext(bundle);

const port = { postMessage: (reply) => stdout.write(reply) };
globalThis.onmessage({ data: port });
stdin.on("data", (request) => port.onmessage({ data: request }));
