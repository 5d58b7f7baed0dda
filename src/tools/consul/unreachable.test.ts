import { expect, test } from 'vitest';
import { Unreachable } from '../../lib/http/client.ts';
import { explainUnreachable } from './unreachable.ts';

test.each([
  ['EPROTO', 'does not answer in TLS', ['-server-port']],
  ['UNABLE_TO_VERIFY_LEAF_SIGNATURE', 'unknown CA', ['-consul-ca-cert']],
  ['SELF_SIGNED_CERT_IN_CHAIN', 'unknown CA', ['-consul-ca-cert']],
  ['ERR_TLS_CERT_ALTNAME_INVALID', 'another name', ['-consul-tls-server-name']],
  ['CERT_HAS_EXPIRED', 'not valid now', []],
  ['ERR_SSL_TLSV13_ALERT_CERTIFICATE_REQUIRED', 'client certificate', []],
  ['ECONNRESET', 'is unavailable', ['-server-address', '-server-port']],
])('%s: %s', (problem, cause, flags) => {
  const failure = new Unreachable('Consul is unavailable', '', problem);
  const { message, next, isTlsFailure } = explainUnreachable(failure, 'a:1', { isHttps: true });
  expect(message).toContain(cause);
  expect(next.match(/(?<= )-[a-z-]+/g) ?? []).toEqual(flags);
  expect(isTlsFailure).toBe(failure.isTlsFailure);
});
