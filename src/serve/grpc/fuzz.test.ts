import { PassThrough, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import protobuf from 'protobufjs';
import { expect, test } from 'vitest';
import { fuzz } from '../../../test/support/fuzz.js';
import { Message } from './message.ts';
import { StatusError } from './status.ts';
import { readMessage, writeMessage } from './transport.ts';

const SAMPLE = protobuf
  .parse(`syntax = "proto2"; message Sample {
    optional string name = 1; repeated bytes items = 2; optional bool flag = 3; optional fixed32 size = 4;
    optional double share = 5; optional sint32 offset = 300; }`)
  .root.lookupType('Sample');
const text = fc.string({ unit: 'grapheme' });
const bytes = fc.uint8Array().map((array) => Buffer.from(array));
/** Mostly small numbers, which are tags and lengths that lead somewhere. */
const noise = fc
  .array(fc.oneof(fc.nat(20), fc.nat(2), fc.nat(255)), { maxLength: 24 })
  .map((list) => Buffer.from(list));

function unlessStatus(error: unknown): undefined {
  expect(error).toBeInstanceOf(StatusError);
}

function inChunks(data: Buffer, sizes: number[]): Readable {
  const ends = [...sizes.map((_, index) => sizes.slice(0, index + 1).reduce((a, b) => a + b)), data.length];
  const chunks = ends.map((end, index) => data.subarray(ends[index - 1] ?? 0, end));
  return Readable.from(
    chunks.filter(({ length }) => length > 0),
    { objectMode: false },
  );
}

async function readAll(stream: Readable): Promise<Buffer[]> {
  const message = await readMessage(stream, 1000);
  return message ? [message, ...(await readAll(stream))] : [];
}

async function framed(messages: Buffer[]): Promise<Buffer> {
  const stream = new PassThrough();
  for (const message of messages) writeMessage(stream, message);
  return buffer(stream.end());
}

test('any bytes are refused with a status, or kept whole around a new field', () =>
  fuzz(noise, (data) => {
    let message: Message;
    try {
      message = Message.parse(data);
    } catch (error) {
      return unlessStatus(error);
    }
    const changed = Message.parse(message.with(1000, 'new').toBytes());
    expect(changed.text(1000)).toBe('new');
    expect(changed.with(1000, []).toBytes()).toEqual(data);
  }));

test('another library writes what is read, and reads what is replaced', () => {
  const numbers = { size: fc.nat(), share: fc.double({ noNaN: true }), offset: fc.integer() };
  return fuzz(
    fc.record({ name: text, items: fc.array(bytes), flag: fc.boolean(), ...numbers }),
    text,
    (object, name) => {
      const message = Message.parse(Buffer.from(SAMPLE.encode(object).finish()));
      expect([message.text(1), message.all(2), message.flag(3)]).toEqual([object.name, object.items, object.flag]);
      const changed = SAMPLE.decode(message.with(1, name).with(3, !object.flag).toBytes());
      expect(SAMPLE.toObject(changed, { arrays: true })).toEqual({ ...object, name, flag: !object.flag });
    },
  );
});

test('frames come back as they were sent, however the stream is cut up', () =>
  fuzz(fc.array(bytes, { maxLength: 4 }), fc.array(fc.nat(9)), async (messages, sizes) => {
    expect(await readAll(inChunks(await framed(messages), sizes))).toEqual(messages);
  }));

test('a stream that is cut short or damaged is refused with a status, or every byte is accounted for', () =>
  fuzz(
    fc.array(bytes, { maxLength: 3 }),
    fc.nat(40),
    noise,
    fc.array(fc.nat(9)),
    async (messages, cut, tail, sizes) => {
      const data = Buffer.concat([(await framed(messages)).subarray(0, cut), tail]);
      const read = await readAll(inChunks(data, sizes)).catch(unlessStatus);
      if (read) expect(await framed(read)).toEqual(data);
    },
  ));

test('any message makes a trailer that a client can decode', () =>
  fuzz(fc.string({ unit: 'binary' }), fc.nat(1000), (piece, count) => {
    const trailer = String(StatusError.of('Internal', piece.repeat(count)).trailers['grpc-message']);
    expect(trailer).toMatch(/^[ -~]{0,6004}$/);
    expect(piece.repeat(count)).toContain(decodeURIComponent(trailer).replace(/ ?\.\.\.$/, ''));
  }));
