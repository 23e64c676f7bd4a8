// A stand-in for an HTTP proxy such as Squid. As a program it takes HOST PORT USER:PASSWORD NAME=ADDRESS..., and
// prints each request.
import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { connect } from 'node:net';
import { fileURLToPath } from 'node:url';

/**
 * `credentials` is the USER:PASSWORD that it wants, if any. `hosts` maps the only names that it allows to their
 * addresses. With `tls`, a certificate and key, clients speak TLS to the proxy itself.
 */
export async function startHttpProxy({ host = '127.0.0.1', port = 0, credentials, hosts, tls, onRequest = () => {} }) {
  const sockets = new Set();
  const server = tls ? createSecureServer(tls) : createServer();
  server.on('connection', (socket) => sockets.add(socket));

  function decide({ method, url, headers }, target) {
    const isKnown = !credentials || headers['proxy-authorization'] === `Basic ${btoa(credentials)}`;
    const refusal = isKnown ? !hosts[target.hostname] && 403 : 407;
    onRequest(`${method} ${url} ${refusal || 'allowed'}`);
    return refusal;
  }

  server.on('connect', (request, near) => {
    const target = new URL(`tcp://${request.url}`);
    const refuse = (status) => near.end(`HTTP/1.1 ${status} No\r\nProxy-Authenticate: Basic\r\n\r\n`);
    near.on('error', () => {});
    const refusal = decide(request, target);
    if (refusal) return refuse(refusal);
    const far = connect(Number(target.port), hosts[target.hostname], () => {
      near.write('HTTP/1.1 200 Connection established\r\n\r\n');
      near.pipe(far).pipe(near);
    });
    far.on('error', ({ syscall }) => (syscall === 'connect' ? refuse(502) : near.destroy()));
    near.on('close', () => far.destroy());
  });

  server.on('request', (request, response) => {
    const target = new URL(request.url);
    const refusal = decide(request, target);
    if (refusal) return response.writeHead(refusal).end();
    const { 'proxy-authorization': _, ...headers } = request.headers;
    const options = { hostname: hosts[target.hostname], method: request.method, headers };
    const onward = forward(target, options, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers)));
    request.pipe(onward).on('error', () => response.destroy());
  });

  await once(server.listen(port, host), 'listening');
  return {
    address: `${host}:${server.address().port}`,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [host, port, credentials, ...hosts] = process.argv.slice(2);
  await startHttpProxy({
    host,
    port: Number(port),
    credentials,
    hosts: Object.fromEntries(hosts.map((entry) => entry.split('='))),
    onRequest: console.log,
  });
  console.log('Listening');
}
