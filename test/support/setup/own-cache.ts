import { cachePath } from '../../../shared/node/asset-folder.js';
import { scratch } from '../files.js';
import { NO_PROXY_SETTINGS } from '../proxy.js';

// Compiled shaders stay in the user's cache, which makes later runs faster.
process.env.MESA_SHADER_CACHE_DIR ??= cachePath('shaders');
// These tests' tensors are tiny, so lavapipe takes far longer to optimise a kernel than to run it.
process.env.GALLIVM_PERF ??= 'nopt';
// Each test file, and the commands that it starts, gets an empty cache in place of the user's, and no Hub.
process.env.XDG_CACHE_HOME = scratch();
process.env.HF_HUB_OFFLINE = '1';
Object.assign(process.env, NO_PROXY_SETTINGS);
// Node parses these at every start, which can take longer than all the rest of it.
delete process.env.NODE_EXTRA_CA_CERTS;
