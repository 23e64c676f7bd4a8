import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { cachePath } from '../../shared/node/asset-folder.js';

// Each test file, and the commands that it starts, gets an empty cache in place of the user's, and no Hub.
const folder = mkdtempSync(join(tmpdir(), 'covey-cache-'));
process.env.MESA_SHADER_CACHE_DIR ??= cachePath('shaders');
process.env.XDG_CACHE_HOME = folder;
process.env.HF_HUB_OFFLINE = '1';
afterAll(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
