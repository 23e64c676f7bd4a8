import { requestAdapter } from '../../kernels/node/backends.js';

/** The machine's adapter, with `info` in place of its own, and with a device that `patch` has changed. */
export async function requestPatchedAdapter(patch, info) {
  const adapter = await requestAdapter();
  return {
    info: info ?? adapter.info,
    features: adapter.features,
    limits: adapter.limits,
    async requestDevice(descriptor) {
      const device = await adapter.requestDevice(descriptor);
      patch(device);
      return device;
    },
  };
}

/** A patch that stands for a faulty compiler: it passes the text of each shader through `rewrite`. */
export const rewriteShaders = (rewrite) => (device) => {
  const createShaderModule = device.createShaderModule.bind(device);
  device.createShaderModule = ({ code }) => createShaderModule({ code: rewrite(code) });
};

/** A patch under which the device has `maxBytes` of memory. */
export const limitMemory = (maxBytes) => (device) => {
  const createBuffer = device.createBuffer.bind(device);
  const pushErrorScope = device.pushErrorScope.bind(device);
  const popErrorScope = device.popErrorScope.bind(device);
  const scopes = [];
  let usedBytes = 0;
  device.createBuffer = (descriptor) => {
    if (usedBytes + descriptor.size <= maxBytes) {
      const buffer = createBuffer(descriptor);
      const destroy = buffer.destroy.bind(buffer);
      usedBytes += buffer.size;
      buffer.destroy = () => {
        usedBytes -= buffer.size;
        destroy();
      };
      return buffer;
    }
    scopes.findLast(({ filter }) => filter === 'out-of-memory').error = { message: 'out of memory' };
    // A buffer with no usage is invalid, as one is that could not be allocated.
    return createBuffer({ ...descriptor, usage: 0 });
  };
  device.pushErrorScope = (filter) => {
    scopes.push({ filter });
    pushErrorScope(filter);
  };
  device.popErrorScope = async () => {
    const { error } = scopes.pop();
    return (await popErrorScope()) ?? error ?? null;
  };
};
