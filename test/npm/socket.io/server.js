const { createServer } = require('node:http');
const { Server } = require('socket.io');

const server = createServer((req, res) => res.end('chat\n'));
const io = new Server(server);

io.on('connection', (socket) => {
  socket.on('slot', (reply) => reply(process.env.SCALWS_SLOT));
});

server.listen(process.env.PORT);
