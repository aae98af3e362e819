store: runs.db
defaults: {command: "true"}
jobs:
  dump: {schedule: "0 1 * * *", retries: {count: 1, delay: 5m}}
  index: {depends_on: dump, deadline: "03:30"}
  sync: {schedule: {cron: "0 2,3 * * *", params: {region: eu, full: true}}, overlap: skip}
  mail: {schedule: "30 2 * * *"}
  rotate: {external: true}
  pack: {depends_on: index}
