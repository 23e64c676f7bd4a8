// The parts of Covey whose packages `npm install --omit=optional` leaves out.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { CoveyError } from '../errors.js';
import { getErrorCode, packagePath } from './files.js';

/** `purpose` is the subject of an error's first sentence. */
export const OPTIONAL_PARTS = {
  nativeCpu: { purpose: 'The CPU back end', packages: ['onnxruntime-node'] },
  webGpu: { purpose: 'The WebGPU back end', packages: ['webgpu'] },
  tiffAndWebp: { purpose: 'Reading TIFF and WebP images', packages: ['sharp'] },
  certificate: { purpose: "Making a server's certificate", packages: ['selfsigned'] },
  database: { purpose: '--database', packages: ['pg'] },
  blobs: { purpose: '--blobs', packages: ['@aws-sdk/client-s3'] },
  log: { purpose: '--log', packages: ['pino'] },
  prometheus: { purpose: 'Serving /metrics', packages: ['prom-client'] },
  servingBrowsers: {
    purpose: 'Serving browsers',
    packages: ['@connectrpc/connect', '@connectrpc/connect-node', 'onnxruntime-web'],
  },
  bundling: {
    purpose: 'Bundling the SDK for browsers',
    packages: ['@connectrpc/connect', '@connectrpc/connect-web', 'idb-keyval', 'onnxruntime-web'],
  },
} as const;

type OptionalPart = keyof typeof OPTIONAL_PARTS;

/** The error for packages that are not installed. `dependent` is the path of the package.json that has their versions. */
export class MissingPackageError extends CoveyError {
  constructor(purpose: string, names: readonly string[], dependent = packagePath('package.json')) {
    const ranges = readOptionalDependencies(dependent);
    const specifiers = names.map((name) => `"${name}@${ranges[name]}"`).join(' ');
    const missing =
      names.length === 1
        ? `package ${names[0]}, which is not installed`
        : `packages ${names.join(', ')}, which are not installed`;
    super('input', `${purpose} needs the optional ${missing}. Beside Covey, run: npm install ${specifiers}`);
  }
}

export const readOptionalDependencies = (manifestPath: string): Record<string, string> =>
  JSON.parse(readFileSync(manifestPath, 'utf8')).optionalDependencies;

export function isInstalled(name: string, dependent = import.meta.url): boolean {
  try {
    createRequire(dependent).resolve(name);
    return true;
  } catch (error) {
    // A package that is there can fail with other codes, as when it has only an ES module.
    return getErrorCode(error) !== 'MODULE_NOT_FOUND';
  }
}

export function assertInstalled(part: OptionalPart): void {
  const { purpose, packages } = OPTIONAL_PARTS[part];
  const missing = packages.filter((name) => !isInstalled(name));
  if (missing.length > 0) throw new MissingPackageError(purpose, missing);
}

/** Runs `load`, which imports a part's packages. If it fails and one of them is missing, the error says what to install. */
export async function loadOptional<Module>(part: OptionalPart, load: () => Promise<Module>): Promise<Module> {
  try {
    return await load();
  } catch (error) {
    assertInstalled(part);
    throw error;
  }
}
