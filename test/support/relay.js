import { createServer, request } from 'node:http';
import { listen } from './servers.js';

/**
 * A stand-in in front of a real server. It notes each request and passes it on, unless `intercept` returns an answer
 * as `[status, body, headers]`, or a function that is given the server's reply and the response to write.
 * With `tls`, the options for reaching a `target` that speaks https.
 */
export async function startRelay(target, intercept = () => undefined, tls = undefined) {
  const send = tls ? (await import('node:https')).request : request;
  const seen = [];
  const server = createServer(async (incoming, response) => {
    const { method, headers, url } = incoming;
    const noted = { method, headers, url, path: new URL(url, target).pathname };
    seen.push(noted);
    const answer = await intercept(noted, seen.length);
    if (Array.isArray(answer)) {
      const [status, body = {}, extra = {}] = answer;
      const text = typeof body === 'string' ? body : JSON.stringify(body);
      response.writeHead(status, { 'Content-Type': 'application/json', ...extra }).end(text);
      return;
    }
    const { host: _host, ...forwarded } = headers;
    const onward = send(
      target + noted.path + new URL(url, target).search,
      { ...tls, method, headers: forwarded },
      (reply) => (answer ? answer(reply, response) : reply.pipe(response.writeHead(reply.statusCode, reply.headers))),
    );
    incoming.pipe(onward.on('error', () => response.destroy()));
  });
  return { ...(await listen(server)), server, seen };
}
