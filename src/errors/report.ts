import { PurserError, systemCode } from './error.ts';

/** The text that a user sees for anything thrown. */
export function report(error: unknown): string {
  if (error instanceof AggregateError && error.errors.length > 0) {
    return [...new Set(error.errors.map(report))].join('');
  }
  if (error instanceof PurserError) {
    const lines = [`error[${error.code}]: ${error.message}`];
    if (error.location.length > 0) lines.push(`  at: ${error.location.join(' > ')}`);
    return `${lines.join('\n')}\n  next: ${error.next}\n`;
  }
  return reportUnexpected(error);
}

/** A library's message may quote the data it failed on, so only the kind and the stack frames are shown. */
function reportUnexpected(error: unknown): string {
  if (!(error instanceof Error)) return 'error[internal]: Purser failed without a reason\n';
  if ('syscall' in error) {
    const path = 'path' in error ? ` on ${error.path}` : '';
    return (
      `error[system]: ${error.syscall} failed${path} (${systemCode(error)})\n` +
      '  next: Check the permissions and the free space there, then run the command again.\n'
    );
  }
  const frames = (error.stack ?? '').slice(String(error).length);
  return `error[internal]: unexpected ${error.name}${frames}\n  next: This is a bug in Purser. Please report it.\n`;
}
