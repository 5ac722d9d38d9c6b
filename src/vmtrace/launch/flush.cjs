// Node holds trace events in memory, and loses them all when a signal such as Ctrl-C ends it.
// Changing the categories makes it write them out. A signal handler would change how the program stops.
'use strict';
const INTERVAL_MS = 500;
const IDLE_US = 25000;
try {
  const spare = require('trace_events').createTracing({ categories: ['vmtrace.flush'] });
  let workers = 0;
  let usedUs = 0;
  process.on('worker', (worker) => {
    workers++;
    worker.once('exit', () => workers--);
  });
  setInterval(() => {
    const { user, system } = process.cpuUsage();
    // Tracing stops for a moment, which would cut short a span that a worker is in.
    if (workers === 0 || user + system - usedUs < IDLE_US) {
      spare.enable();
      spare.disable();
    }
    usedUs = user + system;
  }, INTERVAL_MS).unref();
} catch (error) {
  // Worker threads have no such module. The main thread writes their events too.
}
