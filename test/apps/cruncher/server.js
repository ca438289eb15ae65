// A CPU-bound workload of `make bench`. Each request blocks the event loop for
// BURN_MS (default 20) of CPU time.
'use strict';
const http = require('node:http');

const burnMs = Number(process.env.BURN_MS ?? 20);

function cpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

// Counting CPU time makes a request take longer when it must wait for a core, as real work does.
function burn() {
  let sum = 0;
  for (const until = cpuMs() + burnMs; cpuMs() < until;) {
    for (let i = 0; i < 20000; i++) sum += Math.sqrt(i);
  }
  return sum;
}

const server = http.createServer((request, response) => {
  request.on('end', () => response.end(`${burn()}\n`)).resume();
});
const port = process.env.PORT;
server.listen(/^\d+$/.test(port) ? { port: Number(port), host: '127.0.0.1' } : { path: port });
