'use strict';
const { spawnSync } = require('node:child_process');

const finish = spawnSync('stepshim', ['finish'], { stdio: 'inherit' });
// If it could not start, main.js has already said so.
if (!finish.error) {
  process.exitCode = finish.status ?? 1;
}
