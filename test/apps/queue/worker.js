// A background worker for the tests, whose queue is the directory $QUEUE.
// A job is a file in waiting/, which says how many milliseconds it takes, or "hold" to compute until the file is removed.
'use strict';
const fs = require('node:fs');

const queue = process.env.QUEUE;
const release = fs.existsSync('release') ? fs.readFileSync('release', 'utf8').trim() : '';
if (fs.existsSync('BROKEN_WORKER')) throw new Error('the worker is broken');

let stopping = false;
process.on('SIGTERM', () => {
  fs.appendFileSync(`${queue}/terms`, `${process.pid}\n`);
  stopping = true;
});

function take() {
  for (const name of fs.readdirSync(`${queue}/waiting`)) {
    try {
      fs.renameSync(`${queue}/waiting/${name}`, `${queue}/running/${name}`);
      return name;
    } catch {} // another worker was quicker
  }
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

(async () => {
  while (!stopping) {
    const name = take();
    if (!name) {
      await pause(100);
      continue;
    }
    const path = `${queue}/running/${name}`;
    fs.appendFileSync(`${queue}/begun`, `${name} ${process.pid}\n`);
    const text = fs.readFileSync(path, 'utf8');
    while (text === 'hold' && fs.existsSync(path)) {
      for (const until = Date.now() + 5; Date.now() < until;);
      await pause(20);
    }
    await pause(Number(text) || 0);
    fs.appendFileSync(`${queue}/done`, `${name} ${release}\n`);
    fs.rmSync(path, { force: true });
  }
})();
