import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { report } from '../../lib/errors/report.ts';
import { HttpClient } from '../../lib/http/client.ts';
import { deadline } from '../../lib/time.ts';
import { retry } from './retry.ts';

test("the shared client's advice on renders does not reach the job's user", async () => {
  const silent = createServer(() => {}).listen(0, '127.0.0.1');
  onTestFinished(() => void silent.close());
  await once(silent, 'listening');
  const url = new URL(`http://127.0.0.1:${(silent.address() as AddressInfo).port}`);
  const signal = deadline(0.1);
  const attempt = () => new HttpClient('Kubernetes', { maxConnections: 1 }).send({ url, signal });
  const failure = await retry(attempt, signal, { waiting() {} }).catch(report);
  expect(failure).toContain('raise -timeout');
  expect(failure).not.toMatch(/render|timeoutSeconds/i);
});
