import { runAndReport } from '../report.js';
import benchWebGpu from '../suites/webgpu.js';

await runAndReport(benchWebGpu);
