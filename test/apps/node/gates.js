// The sample app, with a boot and an exit that take as long as a test wants. It does not
// listen while the file hold-boot exists, and after SIGTERM does not exit while hold-exit
// does. Each step is noted in ./steps.log, with the PID.
'use strict';
const fs = require('node:fs');

const note = (step) => fs.appendFileSync('steps.log', `${step} ${process.pid}\n`);

function pass(gate, then) {
  if (fs.existsSync(gate)) setTimeout(pass, 10, gate, then);
  else then();
}

process.on('SIGTERM', () => {
  note('signalled');
  pass('hold-exit', () => {
    note('exited');
    process.exit(0);
  });
});
note('started');
pass('hold-boot', () => require('./server.js'));
