// Preloaded into a Covey process, this kills it at the Nth moment around a durable write: DIE_AT=N.
import callbackFs from 'node:fs';
import fs from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import { callbackify, promisify } from 'node:util';
import Database from 'libsql';

let moments = 0;
const moment = () => ++moments === Number(process.env.DIE_AT) && process.kill(process.pid, 'SIGKILL');

const { rm } = fs;
const rename = promisify(callbackFs.rename);
const around =
  (write) =>
  async (...args) => {
    moment();
    await write(...args);
    moment();
  };
// Before a rename, the new content is a half-made file; before a commit, a transaction is open.
callbackFs.rename = callbackify(around(rename));
fs.rm = (path, ...rest) => (path.includes('blobs') ? around(rm) : rm)(path, ...rest);
syncBuiltinESMExports();

const { exec } = Database.prototype;
Database.prototype.exec = function (sql) {
  if (sql.endsWith('COMMIT')) moment();
  const result = exec.call(this, sql);
  if (sql.endsWith('COMMIT')) moment();
  return result;
};
