import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { secureRandomHex } from '../../shared/digest.js';

const folder = process.env.COVEY_SERVICES;
if (!folder) throw new Error('These tests need their services: run "npm run test:services".');

export const sh = (program, ...args) => execFileSync(program, args, { encoding: 'utf8' });
export const postgres = (...args) =>
  execFileSync(join(folder, 'pg_ctl'), [...args, '--log', join(folder, 'postgres', 'server.log')], {
    cwd: folder,
    stdio: 'ignore',
  });

export function freshDatabase() {
  const name = `test_${secureRandomHex(4)}`;
  sh('createdb', name);
  return `postgres://covey@127.0.0.1/${name}`;
}

export const BLOBS = 's3://covey/tests';
