import type { OutgoingHttpHeaders } from 'node:http2';
import { unescape as percentDecode } from 'node:querystring';

const CODES = [
  'OK',
  'Canceled',
  'Unknown',
  'InvalidArgument',
  'DeadlineExceeded',
  'NotFound',
  'AlreadyExists',
  'PermissionDenied',
  'ResourceExhausted',
  'FailedPrecondition',
  'Aborted',
  'OutOfRange',
  'Unimplemented',
  'Internal',
  'Unavailable',
  'DataLoss',
  'Unauthenticated',
] as const;
export type Code = (typeof CODES)[number];

/** Clients limit the size of trailers, some to 8 KiB. */
const LONGEST_MESSAGE = 6000;

/** Ends a call with these trailers: the gateway's own, or the repo-server's as they came. */
export class StatusError extends Error {
  constructor(readonly trailers: OutgoingHttpHeaders) {
    super(codeOf(trailers));
  }

  /** The status's message, or else the name of its code. */
  get details(): string {
    return percentDecode(String(this.trailers['grpc-message'] ?? this.message));
  }

  static of(code: Code, message: string): StatusError {
    const encoded = message.toWellFormed().replace(/[^ -$&-~]+/g, encodeURIComponent);
    // The cut must not split a character's escapes.
    const shown =
      encoded.length > LONGEST_MESSAGE
        ? `${encoded.slice(0, LONGEST_MESSAGE).replace(/(%[0-9A-F]{0,2})+$/, '')} ...`
        : encoded;
    return new StatusError({ 'grpc-status': CODES.indexOf(code), 'grpc-message': shown.trim() });
  }
}

export function codeOf(trailers: OutgoingHttpHeaders): Code {
  return CODES[Number(trailers['grpc-status'])] ?? 'Unknown';
}
