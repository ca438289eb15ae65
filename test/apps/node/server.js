// The sample app of the end-to-end tests. It answers with JSON about itself and
// the request, and misbehaves on demand.
//
// Paths    /echo adds env and headers; /events?count=N&every=MS is an event stream
//          (endless without count); an Upgrade request gets a WebSocket echo;
//          /try/NAME is in attempts.js.
// Query    id=ID notes the request in ./deliveries.log; delay=MS; status=CODE;
//          burn=MS computes for that much CPU time; via=PORT first asks the backend there;
//          allocate=MIB keeps that much more memory; hang=1 blocks the worker for
//          good; exit=CODE ends it without an answer; unready=1 breaks the
//          connection, and makes /healthz answer 503 from then on.
// Settings come from the environment, or else from a file of the same name in the
// working directory, which can change without making a new revision:
//          BOOT_BURN_MS, BOOT_DELAY_MS, CRASH_AFTER_MS (0 is before listening), ALLOCATE_MIB,
//          IGNORE_SIGTERM, NEVER_READY, FAIL_REQUESTS and EXTRA_DELAY_MS (for those with an id),
//          LISTEN_PORT (instead of $PORT),
//          KEEP_ALIVE_MS (closes idle connections, unannounced).
//          STALL_UNTIL (Unix ms) is read for each request, and holds its answer.
//
// It does not handle SIGTERM, so a stop without a drain loses requests.
'use strict';
const crypto = require('node:crypto');
const fs = require('node:fs');
const http = require('node:http');

const read = (name) => (fs.existsSync(name) ? fs.readFileSync(name, 'utf8').trim() : undefined);
const setting = (name) => process.env[name] ?? read(name);
const stallLeft = () => Number(setting('STALL_UNTIL') ?? 0) - Date.now();

const slot = process.env.SCALWS_SLOT ?? '-';
const release = read('release') ?? '';
const neverReady = setting('NEVER_READY');
const keepAliveMs = Number(setting('KEEP_ALIVE_MS') ?? 0);
const failRequests = setting('FAIL_REQUESTS');
const extraDelayMs = Number(setting('EXTRA_DELAY_MS') ?? 0);
const kept = [];
let unready = false;

function allocate(mib) {
  // Filling it makes the kernel charge for it.
  if (mib > 0) kept.push(Buffer.alloc(mib * 2 ** 20, 1));
}

function burn(ms) {
  const spent = () => (({ user, system }) => (user + system) / 1000)(process.cpuUsage());
  for (const until = spent() + ms; spent() < until;);
}

function crash() {
  console.error('sample app: crashing as told');
  process.exit(1);
}

function streamEvents(response, query) {
  response.writeHead(200, { 'Content-Type': 'text/event-stream' });
  let sent = 0;
  const timer = setInterval(() => {
    response.write(`data: ${++sent}\n\n`);
    if (sent === Number(query.get('count'))) {
      clearInterval(timer);
      response.end();
    }
  }, Number(query.get('every') ?? 100));
  response.on('close', () => clearInterval(timer));
}

// Node's own keepAliveTimeout tells the client, and later versions add a margin.
function closeWhenIdle(socket, response) {
  clearTimeout(socket.idleTimer);
  response.on('finish', () => {
    socket.idleTimer = setTimeout(() => socket.destroy(), keepAliveMs);
  });
}

function serve(request, response) {
  const { pathname, searchParams: query } = new URL(request.url, 'http://localhost');
  const id = query.get('id') ?? '';
  if (id) fs.appendFileSync('deliveries.log', `${id} ${slot} ${process.pid}\n`);
  if (keepAliveMs) closeWhenIdle(request.socket, response);
  if (query.has('exit')) process.exit(Number(query.get('exit')));
  if (query.has('unready')) {
    unready = true;
    return request.socket.destroy();
  }
  if (query.has('hang')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  allocate(Number(query.get('allocate')));
  burn(Number(query.get('burn')));
  if (pathname === '/events') return streamEvents(response, query);
  if (pathname.startsWith('/try/')) {
    return require('./attempts')(pathname.slice(5), query.get('on')).then((outcome) => response.end(JSON.stringify(outcome)));
  }

  const { method, url, headers } = request;
  const echo = { id, slot, release, method, url, pid: process.pid, uid: process.getuid(), cwd: process.cwd(), bytes: 0 };
  if (pathname === '/echo') Object.assign(echo, { headers, env: process.env });
  const answer = () => {
    response.statusCode = neverReady || (unready && pathname === '/healthz') ? 503 : Number(query.get('status') ?? (id && failRequests ? 500 : 200));
    response.setHeader('Content-Type', 'application/json');
    response.end(JSON.stringify(echo));
  };
  request.on('data', (chunk) => (echo.bytes += chunk.length));
  const answerInTime = () => setTimeout(answer, Math.max(Number(query.get('delay')) + (id ? extraDelayMs : 0), stallLeft()));
  const askBackend = () => http.get({ host: '127.0.0.1', port: query.get('via') }, (reply) => reply.resume().on('end', answerInTime));
  request.on('end', query.has('via') ? askBackend : answerInTime);
}

// Sends each frame back unmasked, for payloads below 64 KiB.
function echoFrames(request, socket) {
  const accept = crypto.createHash('sha1')
    .update(`${request.headers['sec-websocket-key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`).digest('base64');
  socket.write('HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n' +
    `Sec-WebSocket-Accept: ${accept}\r\nX-Slot: ${slot}\r\n\r\n`);
  const [close, ping, pong] = [0x88, 0x89, 0x8a];
  let pending = Buffer.alloc(0);
  socket.on('error', () => socket.destroy());
  socket.on('end', () => socket.end());
  socket.on('data', (chunk) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 6) {
      const short = pending[1] & 0x7f;
      if (short === 127) return socket.destroy();
      const [maskAt, length] = short === 126 ? [4, pending.readUInt16BE(2)] : [2, short];
      const end = maskAt + 4 + length;
      if (pending.length < end) return;
      const header = Buffer.from([pending[0] === ping ? pong : pending[0], short, ...pending.subarray(2, maskAt)]);
      const payload = pending.subarray(maskAt + 4, end).map((byte, i) => byte ^ pending[maskAt + (i % 4)]);
      socket.write(Buffer.concat([header, payload]));
      if (pending[0] === close) return socket.end();
      pending = pending.subarray(end);
    }
  });
}

function listen() {
  const server = http.createServer(serve).on('upgrade', echoFrames);
  if (keepAliveMs) server.keepAliveTimeout = 0;
  const port = setting('LISTEN_PORT') ?? process.env.PORT;
  const address = /^\d+$/.test(port) ? { port: Number(port), host: '127.0.0.1' } : { path: port };
  server.listen(address, () => console.log(`sample app: listening on ${port}`));
}

const crashAfterMs = setting('CRASH_AFTER_MS');
if (crashAfterMs === '0') crash();
if (crashAfterMs) setTimeout(crash, Number(crashAfterMs));
if (setting('IGNORE_SIGTERM')) process.on('SIGTERM', () => console.log('sample app: ignoring SIGTERM'));
allocate(Number(setting('ALLOCATE_MIB')));
burn(Number(setting('BOOT_BURN_MS') ?? 0));
setTimeout(listen, Number(setting('BOOT_DELAY_MS') ?? 0));
