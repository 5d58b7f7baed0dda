import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { StatusError } from './status.ts';

interface Field {
  number: number;
  /** With its tag, as it goes on the wire. */
  encoded: Uint8Array;
  /** Undefined for a number of fixed width or a group, which the gateway has no use for. */
  value: Buffer | bigint | undefined;
}

export type FieldValue = string | boolean | Buffer | Message;

/** A protobuf message read without its schema, so that every field that is not replaced keeps its bytes. */
export class Message {
  static readonly EMPTY = new Message([], Buffer.alloc(0));

  private constructor(
    private readonly fields: readonly Field[],
    private encoded?: Buffer,
  ) {}

  static parse(bytes: Buffer): Message {
    const reader = new BinaryReader(bytes);
    const fields: Field[] = [];
    try {
      while (reader.pos < reader.len) {
        const start = reader.pos;
        const [number, type] = reader.tag();
        const value = readValue(reader, number, type);
        fields.push({ number, value, encoded: bytes.subarray(start, reader.pos) });
      }
    } catch {
      throw StatusError.of('Internal', 'the message is not valid protobuf');
    }
    return new Message(fields, bytes);
  }

  /** Each occurrence of a string, bytes or message field. */
  all(number: number): Buffer[] {
    return this.#values(number).filter((value) => Buffer.isBuffer(value));
  }

  text(number: number): string {
    return this.all(number).at(-1)?.toString() ?? '';
  }

  texts(number: number): string[] {
    return this.all(number).map(String);
  }

  integer(number: number): number {
    return Number(this.#values(number).at(-1) ?? 0);
  }

  flag(number: number): boolean {
    return Boolean(this.#values(number).at(-1));
  }

  /** Protobuf merges the occurrences of a message that is not repeated. */
  message(number: number): Message | undefined {
    const parts = this.all(number);
    return parts[0] && Message.parse(parts.length > 1 ? Buffer.concat(parts) : parts[0]);
  }

  messages(number: number): Message[] {
    return this.all(number).map(Message.parse);
  }

  /** Whether any other field is set. Argo CD also sends the fields that are empty. */
  holdsMoreThan(known: readonly number[]): boolean {
    const isEmpty = (value: Field['value']): boolean => value === 0n || (Buffer.isBuffer(value) && value.length === 0);
    return this.fields.some(({ number, value }) => !known.includes(number) && !isEmpty(value));
  }

  /** A copy in which `values` replace the field. Without values, the field is removed. */
  with(number: number, values: FieldValue | readonly FieldValue[]): Message {
    const added = [values].flat().map((value) => toField(number, value));
    const others = this.fields.filter((field) => field.number !== number);
    const first = this.fields.findIndex((field) => field.number === number);
    const at = first < 0 ? others.length : first;
    return new Message([...others.slice(0, at), ...added, ...others.slice(at)]);
  }

  toBytes(): Buffer {
    this.encoded ??= Buffer.concat(this.fields.map(({ encoded }) => encoded));
    return this.encoded;
  }

  #values(number: number): Field['value'][] {
    return this.fields.filter((field) => field.number === number).map(({ value }) => value);
  }
}

function readValue(reader: BinaryReader, number: number, type: WireType): Field['value'] {
  if (type === WireType.Varint) return BigInt(reader.uint64());
  if (type !== WireType.LengthDelimited) return void reader.skip(type, number);
  const bytes = reader.bytes();
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

function toField(number: number, given: FieldValue): Field {
  const writer = new BinaryWriter();
  if (typeof given === 'boolean')
    return { number, value: BigInt(given), encoded: writer.tag(number, WireType.Varint).bool(given).finish() };
  const value = given instanceof Message ? given.toBytes() : typeof given === 'string' ? Buffer.from(given) : given;
  return { number, value, encoded: writer.tag(number, WireType.LengthDelimited).bytes(value).finish() };
}
