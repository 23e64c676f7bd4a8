// Which PyTorch module a node came from, so that errors and jobs can name something that the user wrote.

import type { OnnxNode } from './decode.js';

interface ModuleScope {
  /** As in `named_modules()`. It is empty for the model itself. */
  readonly name: string;
  readonly className?: string;
}

/** The dynamo exporter writes ": net.Net/up.0: torch.nn.ConvTranspose2d/convolution: aten.convolution.default". */
function readDynamoScope(namespace: string): ModuleScope | undefined {
  const [name, type] = namespace.split('/').at(-2)?.split(': ') ?? [];
  const className = type?.split('.').at(-1);
  return className ? { name, className } : undefined;
}

/** The TorchScript exporter names a node "/encoder/layers/layers.0/attention/MatMul". A numbered child repeats its parent. */
function readTorchScriptScope(nodeName: string): ModuleScope | undefined {
  if (!nodeName.startsWith('/')) return undefined;
  const scopes = nodeName.split('/').slice(1, -1);
  return { name: scopes.filter((scope, i) => !scopes[i + 1]?.startsWith(`${scope}.`)).join('.') };
}

const readScope = ({ name, namespace }: OnnxNode) => readDynamoScope(namespace) ?? readTorchScriptScope(name);

/** Such as `"up.0" (ConvTranspose2d)`. Nothing, if the file does not say. */
export function describeModule(node: OnnxNode): string | undefined {
  const scope = readScope(node);
  if (!scope) return undefined;
  const { name, className } = scope;
  if (className) return name ? `"${name}" (${className})` : `the forward of ${className}`;
  return name ? `"${name}"` : "the model's own forward";
}

/** The modules that a node lies in, from the outside in: `up` and then `up.0`. */
export function listEnclosingModules(node: OnnxNode): string[] {
  const name = readScope(node)?.name;
  const parts = name ? name.split('.') : [];
  return parts.map((_, i) => parts.slice(0, i + 1).join('.'));
}
