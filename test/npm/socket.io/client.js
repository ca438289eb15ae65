// node client.js URL OPTIONS ADDRESS...
//
// Connects one client from each local address, one after another, with OPTIONS (JSON)
// added to the defaults. Prints "ADDRESS SLOT" each time one has connected and upgraded
// to a WebSocket, and "ADDRESS error: WHY" each time one fails.
const { Agent } = require('node:http');
const { io } = require('socket.io-client');

const [url, options, ...addresses] = process.argv.slice(2);

function connect(localAddress) {
  return new Promise((settled) => {
    const say = (text) => settled(console.log(localAddress, text));
    const socket = io(url, { forceNew: true, agent: new Agent({ localAddress }), ...JSON.parse(options) });
    socket.on('connect_error', (error) => say(`error: ${error.message}`));
    socket.on('connect', () => {
      const ask = () => socket.emit('slot', say);
      const { engine } = socket.io;
      if (engine.transport.name === 'websocket') ask();
      else engine.once('upgrade', ask);
    });
  });
}

(async () => {
  for (const address of addresses) await connect(address);
})();
