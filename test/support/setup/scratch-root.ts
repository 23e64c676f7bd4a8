import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/**
 * Makes the folder that holds a suite's scratch folders, and removes it when the suite ends. They cannot go with the
 * test file that made them, since a support module may keep one for every file of its worker.
 */
export default function setup(project) {
  const root = mkdtempSync(join(tmpdir(), 'covey-test-'));
  project.provide('scratchRoot', root);
  return () => rmSync(root, { recursive: true, force: true, maxRetries: 5 });
}
