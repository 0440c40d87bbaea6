// Promises the job's steps that `stepshim finish` will come, so that they leave the hand-back to it.
'use strict';
const { spawnSync } = require('node:child_process');
const { appendFileSync } = require('node:fs');

if (spawnSync('stepshim', ['--version']).status === 0) {
  appendFileSync(process.env.GITHUB_ENV, 'STEPSHIM_ENDED_BY=finish\n');
} else {
  console.log('::warning::stepshim: it does not run here, so nothing will clean up after this job. ' +
    "Cure: give the job a container whose image has stepshim on its PATH.");
}
