// Which PyTorch module a node came from, so that an error can name something that the user wrote.

import type { OnnxNode } from './decode.js';

/** The dynamo exporter writes ": net.Net/up.0: torch.nn.ConvTranspose2d/convolution: aten.convolution.default". */
function describeDynamoScope(namespace: string): string | undefined {
  const [name, type] = namespace.split('/').at(-2)?.split(': ') ?? [];
  const className = type?.split('.').at(-1);
  if (!className) return undefined;
  return name ? `"${name}" (${className})` : `the forward of ${className}`;
}

/** The TorchScript exporter names a node "/encoder/layers/layers.0/attention/MatMul". A numbered child repeats its parent. */
function describeTorchScriptScope(nodeName: string): string | undefined {
  if (!nodeName.startsWith('/')) return undefined;
  const scopes = nodeName.split('/').slice(1, -1);
  const path = scopes.filter((scope, i) => !scopes[i + 1]?.startsWith(`${scope}.`)).join('.');
  return path ? `"${path}"` : "the model's own forward";
}

/** Such as `"up.0" (ConvTranspose2d)`. Nothing, if the file does not say. */
export const describeModule = ({ name, namespace }: OnnxNode): string | undefined =>
  describeDynamoScope(namespace) ?? describeTorchScriptScope(name);
