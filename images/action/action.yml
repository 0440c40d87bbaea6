name: stepshim
description: >-
  Ends a container job with `stepshim finish`. Make it the job's first step: post steps run in
  reverse order, so it then also cleans up after those of other actions.
runs:
  using: node20
  main: main.js
  post: post.js
  post-if: always()
