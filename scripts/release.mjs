// The released commit, and cached builds of any commit, for the checks that compare today's code with it.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** Version 0.1.0. */
export const RELEASE_COMMIT = 'e4fdd7f2aafe8d575ebce8a3075c251fbad77679';

export const PROJECT_ROOT = fileURLToPath(new URL('..', import.meta.url));

const BUILDS_FOLDER = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'covey', 'builds');

function resolveCommit(revision) {
  const { status, stdout, error } = spawnSync(
    'git',
    ['rev-parse', '--verify', '--quiet', '--end-of-options', `${revision}^{commit}`],
    { cwd: PROJECT_ROOT, encoding: 'utf8' },
  );
  if (error) throw new Error(`Building ${revision} needs git: ${error.message}`);
  if (status !== 0) {
    throw new Error(`This clone has no commit ${revision}. If it is a shallow clone, run "git fetch --unshallow".`);
  }
  return stdout.trim();
}

/** Returns a folder that holds the commit's sources, dependencies and dist/. The first call for a commit builds it. */
export function buildCommit(revision) {
  // A cached build needs no git history.
  const commit = /^[0-9a-f]{40}$/.test(revision) ? revision : resolveCommit(revision);
  const folder = join(BUILDS_FOLDER, commit);
  if (existsSync(folder)) return folder;

  resolveCommit(commit);
  console.error(`Building ${commit.slice(0, 7)} into ${folder}`);
  mkdirSync(BUILDS_FOLDER, { recursive: true });
  // The folder gets its name last, so an interrupted build is never taken for a finished one.
  const staging = mkdtempSync(`${folder}.partial-`);
  try {
    const archive = join(staging, 'sources.tar');
    execFileSync('git', ['archive', '--output', archive, commit], { cwd: PROJECT_ROOT });
    execFileSync('tar', ['-xf', 'sources.tar'], { cwd: staging });
    rmSync(archive);
    execFileSync(process.execPath, ['scripts/ready.mjs'], { cwd: staging, stdio: ['ignore', 2, 2] });
    // Another process may have built the same commit in the meantime.
    if (!existsSync(folder)) renameSync(staging, folder);
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
  return folder;
}

export const buildRelease = () => buildCommit(RELEASE_COMMIT);

export const readManifest = (build) => JSON.parse(readFileSync(join(build, 'package.json'), 'utf8'));

/** The path of a build's `covey` command. */
export const findCli = (build) => join(build, readManifest(build).bin.covey);
