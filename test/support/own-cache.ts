import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { cachePath } from '../../shared/node/asset-folder.js';

// Each test file, and the commands that it starts, gets an empty cache in place of the user's, and no Hub.
const folder = mkdtempSync(join(tmpdir(), 'covey-cache-'));
process.env.MESA_SHADER_CACHE_DIR ??= cachePath('shaders');
// These tests' tensors are tiny, so lavapipe takes far longer to optimise a kernel than to run it.
process.env.GALLIVM_PERF ??= 'nopt';
process.env.XDG_CACHE_HOME = folder;
process.env.HF_HUB_OFFLINE = '1';
// Node parses these at every start, which can take longer than all the rest of it.
delete process.env.NODE_EXTRA_CA_CERTS;
afterAll(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
