// A failed connection to Consul in plain words, with the flag to change.
import { Unreachable } from '../../lib/http/client.ts';
import type { Access } from './options.ts';

export function explainUnreachable({ message, problem }: Unreachable, address: string, access: Access): Unreachable {
  const because = (cause: string, next: string): Unreachable =>
    new Unreachable(`Consul at ${address} ${cause} (${problem})`, next, problem);
  if (/EPROTO|WRONG_VERSION_NUMBER|PACKET_LENGTH/.test(problem)) {
    return because('does not answer in TLS', 'Set -server-port to the HTTPS port, which is often 8501.');
  }
  if (/ALTNAME/.test(problem)) {
    const next = 'Set -consul-tls-server-name to a name in it, such as server.dc1.consul.';
    return because('has a certificate for another name', next);
  }
  if (/UNABLE_TO_(VERIFY|GET_ISSUER)|SELF_SIGNED|CERT_(UNTRUSTED|SIGNATURE)/.test(problem)) {
    const next = `${access.ca ? 'Correct' : 'Pass'} -consul-ca-cert: it takes the CA that signed the servers' certificates.`;
    return because('has a certificate from an unknown CA', next);
  }
  if (/CERT_(HAS_EXPIRED|NOT_YET_VALID)/.test(problem)) {
    return because('has a certificate that is not valid now', 'Renew it, or correct the clock.');
  }
  if (/CERTIFICATE_REQUIRED|ALERT_BAD_CERTIFICATE/.test(problem)) {
    const next = 'The job has none. Use verify_incoming_rpc on the servers, in place of verify_incoming.';
    return because('asks for a client certificate', next);
  }
  const api = access.isHttps ? 'HTTPS API (often 8501)' : 'HTTP API (often 8500)';
  const next = `Check that the server is up at -server-address, and that -server-port is that of its ${api}, not of RPC or gossip.`;
  return new Unreachable(message, next, problem);
}
