// A session whose state is in its memory alone. Each request to $PORT raises the
// counter; /healthz does not, and fails for the first READY_AFTER_MS. It keeps
// ALLOCATE_MIB of random bytes, and /?digest=1 sums them.
'use strict';
const crypto = require('node:crypto');
const http = require('node:http');

const { PORT, SCALWS_IDENTITY, ALLOCATE_MIB = 0, READY_AFTER_MS = 0 } = process.env;
const kept = Buffer.alloc(ALLOCATE_MIB * 2 ** 20, crypto.randomBytes(4099));
let count = 0;
let ready = false;

function serve(request, response) {
  if (request.url === '/healthz') return response.writeHead(ready ? 200 : 503).end();
  const digest = request.url.includes('digest') ? crypto.createHash('md5').update(kept).digest('hex') : '';
  response.end(JSON.stringify({
    count: ++count, ready, digest, identity: SCALWS_IDENTITY, pid: process.pid, uid: process.getuid(), cwd: process.cwd(),
  }));
}

http.createServer(serve).listen(/^\d+$/.test(PORT) ? { port: Number(PORT), host: '127.0.0.1' } : { path: PORT }, () => {
  setTimeout(() => (ready = true), Number(READY_AFTER_MS));
});
