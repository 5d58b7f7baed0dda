import type { Endpoint } from '../http/listen.ts';
import { usageError } from './command.ts';

/** As in Go, `:PORT` means every interface. */
export function endpoint(flag: string, value = '', defaultHost = '0.0.0.0'): Endpoint {
  const [, bracketed, plain, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]*)):(\d{1,5})$/i.exec(value) ?? [];
  if (port === undefined || Number(port) > 65_535) throw usageError(`${flag} must be HOST:PORT`);
  return { host: bracketed ?? (plain || defaultHost), port: Number(port) };
}
