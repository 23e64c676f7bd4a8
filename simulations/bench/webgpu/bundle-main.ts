import { report } from '../report.js';
import benchWebGpu from '../suites/webgpu.js';

await report(benchWebGpu);
