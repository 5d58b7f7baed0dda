import { MAX_INPUT_BYTES, tooLarge } from '../yaml/limits.ts';

export async function readStandardInput(): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_INPUT_BYTES) throw tooLarge('the standard input');
  }
  return Buffer.concat(chunks);
}

export function printNotices(notices: readonly string[]): void {
  for (const notice of notices) process.stderr.write(`notice: ${notice}\n`);
}
