// A stand-in for the repo-server that has a checkout: the repository of a workspace. Like the real one, it renders a
// native source by itself, sends the files of a plugin source to that plugin's socket, and caches either answer under a
// key that holds neither the project nor the cluster.
import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import grpc from '@grpc/grpc-js';
import picomatch from 'picomatch';
import protobuf from 'protobufjs';
import { startGateway } from './gateway.js';
import { call, manifestRequest, startRepoServer } from './grpc.js';
import { renderNatively, responseOf } from './native-helm.js';
import { ROOT } from './tools.js';
import { parseObjects } from './workspace.js';

const CHUNK_BYTES = 1024;
const schema = protobuf.loadSync(join(ROOT, 'test/support/plugin.proto'));

export class CheckoutServer {
  /** Answers by their keys, as Redis would hold them. */
  cache = new Map();
  /** Every request, with the name of its `method`. */
  requests = [];
  /** The requests for which files were sent to a socket. */
  delivered = [];
  /** A test may replace this, and `pack`. */
  renderNatively = (request) => this.#render(request);
  /** The archive of a folder. A `checksum` or a `size` beside `bytes` is announced in place of the true one. */
  pack = (folder) => ({ bytes: execFileSync('tar', ['-cz', '-C', folder, '.'], { maxBuffer: Infinity }) });

  /** A test may replace any of these. */
  handlers = {
    GenerateManifest: (request, incoming) => this.#generate(request, incoming),
    GenerateManifestWithFiles: ([{ request }], incoming) => this.#produce(request, incoming, ''),
    GetAppDetails: ({ source }) => ({ type: this.#typeOf(source) }),
    UpdateRevisionForPaths: () => ({}),
    GetGitFiles: ({ path }) => ({ map: Object.fromEntries(this.#files().filter(([name]) => picomatch(path)(name))) }),
    Check: () => ({ status: 1 }),
  };

  constructor(workspace) {
    this.workspace = workspace;
    // The path of a socket has room for about a hundred characters.
    this.sockets = mkdtempSync(join(workspace.base, 's'));
  }

  static async start(workspace) {
    const server = new CheckoutServer(workspace);
    const noted = Object.keys(server.handlers).map((method) => [
      method,
      (request, incoming) => {
        server.requests.push({ method, ...(request[0]?.request ?? request) });
        return server.handlers[method](request, incoming);
      },
    ]);
    return Object.assign(server, await startRepoServer(Object.fromEntries(noted)));
  }

  /** Every change to a file is a commit. */
  get revision() {
    return hash('sha1', JSON.stringify(this.#files().map(([name, content]) => [name, hash('sha1', content)])));
  }

  async #generate(request, incoming) {
    const { source, appName, namespace, kubeVersion, apiVersions, refSources } = request;
    const { revision } = this;
    if (request.hasMultipleSources && !source.path && !source.chart) return { revision };
    const key = JSON.stringify([revision, source, appName, namespace, kubeVersion, apiVersions, refSources]);
    if (request.noCache || !this.cache.has(key)) this.cache.set(key, await this.#produce(request, incoming, revision));
    return this.cache.get(key);
  }

  async #produce(request, incoming, revision) {
    const socket = join(this.sockets, `${request.source.plugin?.name}.sock`);
    if (!existsSync(socket)) return { ...(await this.renderNatively(request)), revision };

    this.delivered.push(request);
    const folder = join(this.workspace.repo, request.source.chart ?? request.source.path ?? '');
    const root = request.source.chart ? folder : join(this.workspace.repo, request.generatePaths ?? '');
    const env = { ARGOCD_APP_PROJECT_NAME: request.projectName, ARGOCD_APP_REVISION: revision };
    const delivery = { ...(await this.pack(root)), appRelPath: relative(root, folder) || '.', env };
    const { manifests } = await callPlugin(socket, 'GenerateManifest', delivery, incoming);
    return { manifests, revision, sourceType: 'Plugin' };
  }

  #render(request) {
    const sourceType = this.#typeOf(request.source);
    if (sourceType === 'Helm') return renderNatively(this.workspace, request);
    if (sourceType === 'Plugin') throw new Error(`couldn't find cmp-server plugin ${request.source.plugin.name}`);
    const files = this.#files(request.source.path).filter(([name]) => /^[^/]+\.(ya?ml|json)$/.test(name));
    return { ...responseOf(files.flatMap(([, content]) => parseObjects(content.toString()))), sourceType };
  }

  #typeOf({ plugin, helm, directory, path, chart }) {
    if (plugin) return 'Plugin';
    const isChart = helm || (!directory && existsSync(join(this.workspace.repo, path ?? chart ?? '', 'Chart.yaml')));
    return isChart ? 'Helm' : 'Directory';
  }

  #files(folder = '') {
    const root = join(this.workspace.repo, folder);
    return readdirSync(root, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map(({ parentPath, name }) => [relative(root, join(parentPath, name)), readFileSync(join(parentPath, name))]);
  }
}

/** Sends an archive to a plugin's socket. The call ends with its `parent`. */
export function callPlugin(socket, method, { bytes, env = {}, ...announced }, parent = undefined) {
  const { requestType, responseType } = schema.lookupService('ConfigManagementPluginService').methods[method];
  const [Request, Response] = [requestType, responseType].map((name) => schema.lookupType(name));
  const client = new grpc.Client(`unix://${socket}`, grpc.credentials.createInsecure(), {
    'grpc.use_local_subchannel_pool': 1,
    'grpc.enable_retries': 0,
    'grpc.max_receive_message_length': -1,
  });
  return new Promise((resolve, reject) => {
    const stream = client.makeClientStreamRequest(
      `/plugin.ConfigManagementPluginService/${method}`,
      (message) => Buffer.from(Request.encode(Request.fromObject(message)).finish()),
      (message) => Response.toObject(Response.decode(message)),
      { parent },
      (error, response) => (error ? reject(new Error(`plugin sidecar failed. ${error.message}`)) : resolve(response)),
    );
    const variables = Object.entries(env).map(([name, value]) => ({ name, value }));
    stream.write({ metadata: { checksum: hash('sha256', bytes), size: bytes.length, ...announced, env: variables } });
    for (let start = 0; start < bytes.length; start += CHUNK_BYTES)
      stream.write({ file: { chunk: bytes.subarray(start, start + CHUNK_BYTES) } });
    stream.end();
  }).finally(() => client.close());
}

/** A repo-server's pod: a `CheckoutServer` with a gateway beside it, which gets `env` on top of the workspace's. */
export async function startPod(workspace, env, args = []) {
  const repoServer = await CheckoutServer.start(workspace);
  const workFolder = `${repoServer.sockets}-work`;
  mkdirSync(workFolder);
  const gateway = await startGateway(
    repoServer.address,
    { ...workspace.env, ARGOCD_PLUGINSOCKFILEPATH: repoServer.sockets, ARGOCD_CMP_WORKDIR: workFolder, ...env },
    ['--plaintext', '--upstream-plaintext', ...args],
  ).catch((error) => {
    repoServer.stop();
    throw error;
  });
  const ask = (method, request, options) => call(gateway.address, method, request, { tls: false, ...options });
  const generate = (source, changes = {}, project = 'red') =>
    ask('GenerateManifest', manifestRequest(project, source, changes));
  return {
    repoServer,
    gateway,
    workFolder,
    ask,
    generate,
    /** The objects from a call that must succeed. */
    objects: async (...args) => ((await generate(...args)).manifests ?? []).map((text) => JSON.parse(text)),
    /** The message of a call that must fail. */
    failure: (...args) =>
      generate(...args).then(
        () => Promise.reject(new Error('the call succeeded')),
        ({ details }) => details,
      ),
    stop: () => Promise.all([gateway.stop(), repoServer.stop()]),
  };
}
