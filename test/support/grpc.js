// A client and a stand-in for the repo-server, both on grpc-js.
import { join } from 'node:path';
import { promisify } from 'node:util';
import grpc from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { ROOT } from './tools.js';

const schema = protobuf.loadSync(join(ROOT, 'test/support/repo-server.proto'));
const LIMITS = { 'grpc.max_receive_message_length': -1, 'grpc.max_send_message_length': -1 };

function codec(name) {
  const type = schema.lookupType(name);
  return [
    (object) => Buffer.from(type.encode(type.fromObject(object)).finish()),
    (bytes) => type.toObject(type.decode(bytes), { longs: Number }),
  ];
}

export const SERVICE = Object.fromEntries(
  schema.lookupService('RepoServerService').methodsArray.map((method) => {
    const [requestSerialize, requestDeserialize] = codec(method.requestType);
    const [responseSerialize, responseDeserialize] = codec(method.responseType);
    const service = method.name === 'Check' ? 'grpc.health.v1.Health' : 'repository.RepoServerService';
    const streams = { requestStream: !!method.requestStream, responseStream: !!method.responseStream };
    const codecs = { requestSerialize, requestDeserialize, responseSerialize, responseDeserialize };
    return [method.name, { path: `/${service}/${method.name}`, ...streams, ...codecs }];
  }),
);
const Client = grpc.makeGenericClientConstructor(SERVICE, 'RepoServerService');
const UNVERIFIED = grpc.credentials.createSsl(null, null, null, { rejectUnauthorized: false });

/** A connection of its own. Like Argo CD, it encrypts without verifying, unless `tls` is false or has a `ca`. */
export function connect(address, tls = undefined) {
  const { createSsl, createInsecure } = grpc.credentials;
  const credentials = tls === false ? createInsecure() : tls ? createSsl(tls.ca, tls.key, tls.cert) : UNVERIFIED;
  return new Client(address, credentials, {
    ...LIMITS,
    'grpc.use_local_subchannel_pool': 1,
    'grpc.enable_http_proxy': 0,
    'grpc.enable_retries': 0,
    'grpc.enable_channelz': 0,
    'grpc.ssl_target_name_override': 'localhost',
  });
}

/** One call on a new connection, as Argo CD makes it. For a streaming method, `request` is a list. */
export function call(address, method, request, { tls, timeoutMs = 60_000 } = {}) {
  const client = connect(address, tls);
  const options = { deadline: Date.now() + timeoutMs };
  return new Promise((resolve, reject) => {
    const finish = (error, response) => (error ? reject(error) : resolve(response));
    if (!Array.isArray(request)) return client[method](request, options, finish);
    const stream = client[method](options, finish);
    for (const message of request) stream.write(message);
    stream.end();
  }).finally(() => client.close());
}

/** What the application controller sends for the application `shop` of a project. */
export function manifestRequest(project, source, changes = {}) {
  const repo = { repo: source.repoURL ?? 'https://git.example/apps.git' };
  return { repo, appName: 'shop', namespace: project, projectName: project, kubeVersion: '1.34.0', source, ...changes };
}

/**
 * A stand-in for the repo-server. `handlers` holds a function for each method, and may be changed at any time. One for
 * a single answer is given the request, or an upload's messages, and the call.
 */
export async function startRepoServer(handlers, { tls, port = 0 } = {}) {
  const server = new grpc.Server(LIMITS);
  const serve = (name, { requestStream, responseStream }) => {
    if (responseStream) return (stream) => handlers[name](stream);
    return async (incoming, reply) => {
      try {
        const request = requestStream ? await incoming.toArray() : incoming.request;
        const response = await handlers[name](request, incoming);
        reply(null, response, incoming.trailers);
      } catch (error) {
        reply(error);
      }
    };
  };
  server.addService(
    SERVICE,
    Object.fromEntries(Object.entries(SERVICE).map(([name, method]) => [name, serve(name, method)])),
  );
  const credentials = tls
    ? grpc.ServerCredentials.createSsl(tls.ca ?? null, [{ private_key: tls.key, cert_chain: tls.cert }], !!tls.ca)
    : grpc.ServerCredentials.createInsecure();
  const bound = await promisify(server.bindAsync).call(server, `127.0.0.1:${port}`, credentials);
  return { port: bound, address: `127.0.0.1:${bound}`, stop: () => server.forceShutdown() };
}

export function objectsOf({ manifests = [] }) {
  return manifests.map((text) => JSON.parse(text));
}
