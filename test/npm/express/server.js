const express = require('express');

const app = express();
app.set('trust proxy', 1);

app.get('/', (req, res) => {
  res.json({ ip: req.ip, protocol: req.protocol, listening: server.address() });
});

const server = app.listen(process.env.PORT);
