// Preloaded into a Covey process, this kills it at the Nth moment around a durable write: DIE_AT=N.
import fs from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import Database from 'libsql';

let moments = 0;
const moment = () => ++moments === Number(process.env.DIE_AT) && process.kill(process.pid, 'SIGKILL');

const { rename, rm } = fs;
const around =
  (write) =>
  async (...args) => {
    moment();
    await write(...args);
    moment();
  };
// Before a rename, the new content is a half-made file; before a commit, a transaction is open.
Object.assign(fs, {
  rename: around(rename),
  rm: (path, ...rest) => (path.includes('blobs') ? around(rm) : rm)(path, ...rest),
});
syncBuiltinESMExports();

const { exec } = Database.prototype;
Database.prototype.exec = function (sql) {
  if (sql.endsWith('COMMIT')) moment();
  const result = exec.call(this, sql);
  if (sql.endsWith('COMMIT')) moment();
  return result;
};
