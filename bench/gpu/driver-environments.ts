import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { packagePath } from '../../shared/node/files.js';

/** Where container runtimes mount NVIDIA's libraries, if not among the system's. */
const NVIDIA_LIBRARY_FOLDERS = ['/usr/local/nvidia/lib64', '/usr/local/nvidia/lib'];

/**
 * The environments in which to look for an adapter, in order. A container may have NVIDIA's driver, but neither the
 * manifest that tells Vulkan of it nor the libEGL that it loads. The portable archive has both, in `nvidia/`. The driver
 * has two entry points, and the first needs X11's libraries.
 */
export function listDriverEnvironments(): NodeJS.ProcessEnv[] {
  const folder = packagePath('nvidia');
  if (!existsSync(folder)) return [process.env];
  const libraryPath = [process.env.LD_LIBRARY_PATH, folder, ...NVIDIA_LIBRARY_FOLDERS].filter(Boolean).join(delimiter);
  const withNvidiaDriver = (manifest: string) => ({
    ...process.env,
    LD_LIBRARY_PATH: libraryPath,
    VK_DRIVER_FILES: join(folder, manifest),
    __EGL_VENDOR_LIBRARY_FILENAMES: join(folder, 'egl-vendor.json'),
  });
  return [process.env, withNvidiaDriver('vulkan-glx.json'), withNvidiaDriver('vulkan-egl.json')];
}
