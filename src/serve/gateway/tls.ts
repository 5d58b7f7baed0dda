import { X509Certificate } from 'node:crypto';
import type { SecureClientSessionOptions } from 'node:http2';
import { createSecureContext, type TlsOptions } from 'node:tls';
import { PurserError, systemCode } from '../../lib/errors/error.ts';
import { readSettingFile } from '../../lib/files/read.ts';

/** Paths of PEM files: one side's own certificate, and the CA that the other side's must come from. */
export interface TlsFiles {
  cert?: string;
  key?: string;
  ca?: string;
  /** The name to expect in the repo-server's certificate. */
  serverName?: string;
}

/** As in Argo CD, the server makes itself a certificate unless it is given one. Each call reads the files again. */
export async function serverTls(files: TlsFiles): Promise<() => TlsOptions> {
  const own = files.cert === undefined && (await (await import('./certificate.ts')).selfSignedCertificate());
  const requestCert = files.ca !== undefined;
  return () => ({
    ...read(files, '--tls-cert, --tls-key and --client-ca'),
    ...own,
    requestCert,
    rejectUnauthorized: true,
  });
}

/** As in Argo CD, the repo-server's certificate is checked only if a CA is given. */
export function upstreamTls(files: TlsFiles): () => SecureClientSessionOptions {
  const checks = {
    rejectUnauthorized: files.ca !== undefined,
    ...(files.serverName && { servername: files.serverName }),
  };
  const options = (): SecureClientSessionOptions => ({
    ...read(files, '--upstream-cert, --upstream-key and --upstream-ca'),
    ...checks,
  });
  options();
  return options;
}

function read(files: TlsFiles, flags: string): Pick<TlsOptions, 'cert' | 'key' | 'ca'> {
  const [cert, key, ca] = [files.cert, files.key, files.ca].map((path) =>
    path === undefined ? undefined : readSettingFile(path, flags),
  );
  try {
    createSecureContext({ cert, key });
    // Node passes over a CA that it cannot read, and would then refuse every peer without saying why.
    if (ca) new X509Certificate(ca);
  } catch (error) {
    const message = `a certificate or its key cannot be used (${systemCode(error)})`;
    throw new PurserError('settings', message, `Check that ${flags} name PEM files that belong together.`);
  }
  return { cert, key, ca };
}
