// Programs that print addresses. What else they print may hold credentials, and is never shown.
import { isIP } from 'node:net';
import { PurserError } from '../../../lib/errors/error.ts';
import { run } from '../../../lib/process/run.ts';
import { type Address, type DiscoveryContext, parseAddress } from './address.ts';
import { type AutoJoin, formatPair } from './auto-join.ts';

const CREDENTIAL = /secret|token|password|api_key|access_key/i;

/** The variables from which go-discover's providers also take a credential. */
const VARIABLES = new Map(
  Object.entries({
    'aws access_key_id': 'AWS_ACCESS_KEY_ID',
    'aws secret_access_key': 'AWS_SECRET_ACCESS_KEY',
    'aws session_token': 'AWS_SESSION_TOKEN',
    'azure secret_access_key': 'ARM_CLIENT_SECRET',
    'linode api_token': 'LINODE_TOKEN',
    'os password': 'OS_PASSWORD',
    'os token': 'OS_AUTH_TOKEN',
    'packet auth_token': 'PACKET_AUTH_TOKEN',
    'vsphere password': 'VSPHERE_PASSWORD',
  }),
);

/** `exec=`, as go-netaddrs has it: split at white space, with no shell and no quoting. */
export function fromProgram(command: string, { env, signal }: DiscoveryContext): () => Promise<Address[]> {
  const [program, ...args] = command.trim().split(/\s+/);
  // Messages name the program, and a shell's `NAME=value PROGRAM` would put a credential in its place.
  if (!program || program.includes('='))
    throw new PurserError('usage', 'exec= names no program', 'Write exec=PROGRAM ARGUMENTS. There is no shell.');
  return async () => {
    const { ok, stdout } = await run(program, args, { env, signal });
    if (!ok) throw failed(program);
    const addresses = addressesIn(stdout, program);
    if (addresses.every(({ host }) => isIP(host))) return addresses;
    throw badOutput(program);
  };
}

/** Hands the string to `discover`. A credential goes in the environment if its provider reads it there. */
export function fromDiscoverProgram(
  config: AutoJoin,
  { env, signal, log }: DiscoveryContext,
): () => Promise<Address[]> {
  const args = ['-q', 'addrs'];
  const credentials: Record<string, string> = {};
  for (const [key, value] of config) {
    const variable = VARIABLES.get(`${config.get('provider')} ${key}`);
    if (variable) credentials[variable] = value;
    else args.push(formatPair(key, value));
    if (!variable && CREDENTIAL.test(key)) log.warn(onCommandLine(key));
  }

  return async () => {
    const result = await run('discover', args, { env: { ...env, ...credentials }, signal }).catch((error: unknown) => {
      if (!(error instanceof PurserError && error.code === 'program')) throw error;
      const next = "Only k8s and aws (EC2) are built in. For other providers, put go-discover's program on PATH.";
      throw new PurserError('program', error.message, next);
    });
    if (result.ok) return addressesIn(result.stdout, 'discover');
    if (!result.stderr.includes('unknown provider')) throw failed('discover');
    throw new PurserError('usage', 'neither Purser nor discover knows this provider', 'discover -h lists them.');
  };
}

function onCommandLine(key: string): string {
  // After a slip in quoting, part of a value can stand where a key should.
  const name = /^[a-z_]{1,30}$/.test(key) ? key : 'a credential';
  return `discover takes ${name} only on its command line, where other processes can read it, as they can Purser's`;
}

function addressesIn(output: Buffer, program: string): Address[] {
  return (output.toString().match(/\S+/g) ?? []).map((word) => {
    const address = parseAddress(word.replace(/^(["'])(.*)\1$/, '$2'));
    if (!address) throw badOutput(program);
    return address;
  });
}

function failed(program: string): PurserError {
  const next = 'Run it by hand to see why. Its messages are not shown, since they may hold credentials.';
  return new PurserError('unavailable', `the discovery program "${program}" ended with an error`, next);
}

function badOutput(program: string): PurserError {
  const next = 'Have it print only IP addresses, with white space between them.';
  return new PurserError('program', `${program} printed something other than addresses`, next);
}
