import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { listen } from './servers.js';
import { base64 } from './workspace.js';

/**
 * A stand-in that serves one packed chart, behind basic authentication, both as a chart repository under
 * `/charts` and as an OCI registry under `/team`. With `archiveAt`, its index sends clients to that other such
 * server for the archive.
 */
export async function serveChart({ name, version, archive, username, password, archiveAt }) {
  const config = JSON.stringify({ apiVersion: 'v2', name, version });
  const mediaType = 'application/vnd.oci.image.manifest.v1+json';
  const manifest = JSON.stringify({
    schemaVersion: 2,
    mediaType,
    config: describe('application/vnd.cncf.helm.config.v1+json', config),
    layers: [describe('application/vnd.cncf.helm.chart.content.v1.tar+gzip', archive)],
  });
  const file = `${name}-${version}.tgz`;
  const entry = { apiVersion: 'v2', name, version, urls: [archiveAt ? `${archiveAt}/charts/${file}` : file] };
  const image = `/v2/team/${name}`;
  const bodies = new Map([
    ['/charts/index.yaml', JSON.stringify({ apiVersion: 'v1', entries: { [name]: [entry] } })],
    [`/charts/${file}`, archive],
    ['/v2/', '{}'],
    [`${image}/tags/list`, JSON.stringify({ tags: [version] })],
    [`${image}/manifests/${version}`, manifest],
    [`${image}/manifests/${digestOf(manifest)}`, manifest],
    [`${image}/blobs/${digestOf(config)}`, config],
    [`${image}/blobs/${digestOf(archive)}`, archive],
  ]);

  const requests = [];
  const server = createServer(({ url, headers }, response) => {
    requests.push({ url, hasCredentials: 'authorization' in headers });
    if (headers.authorization !== `Basic ${base64(`${username}:${password}`)}`) {
      return response.writeHead(401, { 'WWW-Authenticate': 'Basic realm="charts"' }).end();
    }
    const body = bodies.get(url);
    if (body === undefined) return response.writeHead(404).end();
    return response
      .writeHead(200, {
        'Content-Type': body === manifest ? mediaType : 'application/octet-stream',
        'Content-Length': Buffer.byteLength(body),
        'Docker-Content-Digest': digestOf(body),
      })
      .end(body);
  });
  return { ...(await listen(server)), requests };
}

function describe(mediaType, content) {
  return { mediaType, digest: digestOf(content), size: Buffer.byteLength(content) };
}

function digestOf(content) {
  return `sha256:${createHash('sha256').update(content).digest('hex')}`;
}
