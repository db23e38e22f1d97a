import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { IngotError } from '../../contract/schema/errors.ts';
import type { Queryable } from '../db/database.ts';
import { MissingKey } from '../db/errors.ts';
import { type Cipher, SEALED } from '../db/sealing.ts';
import { readSetting, sharedSetting } from '../db/settings.ts';
import { createPrivateFile } from '../system/private-file.ts';
import { addKeys, formatKeys, type Keys, newKey, readKeys } from './key-file.ts';

export const KEY_SETTING = 'encryption-key';

/** What the database stores about the keys. */
export interface KeySetting {
  /** The id of the key that new values are encrypted with. */
  current: string;
  /** The id of a key that waits to be copied to the other hosts. */
  prepared?: string;
  /** Where the newest key was made. */
  host: string;
  file: string;
}

const IV_BYTES = 12;
const TAG_BYTES = 16;

/** A file that cannot be read gives no keys here. `refresh` reports what is wrong with the replica's own. */
function readableKeys(file: string): Keys {
  try {
    return readKeys(file);
  } catch {
    return new Map();
  }
}

/** The keys that this replica has. Values are `sealed:KEY-ID:BASE64`, in AES-256-GCM. */
export class Keyring implements Cipher {
  private keys: Keys = new Map();

  private constructor(
    private readonly db: Queryable,
    readonly file: string,
    public setting: KeySetting,
  ) {}

  /** The first replica to start makes the key. */
  static async open(db: Queryable, file: string): Promise<Keyring> {
    const setting = await sharedSetting(db, KEY_SETTING, async (): Promise<KeySetting> => {
      await createPrivateFile(file, formatKeys(new Map([newKey()])));
      if (readKeys(file).size === 0) await addKeys(file, new Map([newKey()]));
      return { current: [...readKeys(file).keys()].at(-1) as string, host: hostname(), file };
    });
    const keyring = new Keyring(db, file, setting);
    await keyring.refresh();
    return keyring;
  }

  /** A replica on the host where the key was made tries to read that file, so nobody has to copy the key. */
  private keysOnThisHost(): Keys {
    return this.setting.host === hostname() ? readableKeys(this.setting.file) : new Map();
  }

  /** Notices a rotation by another replica, and a file that has been put in place. */
  async refresh(): Promise<void> {
    this.setting = (await readSetting<KeySetting>(this.db, KEY_SETTING)) ?? this.setting;
    const own = readKeys(this.file);
    const fromHost = own.has(this.setting.current) ? new Map() : this.keysOnThisHost();
    this.keys = new Map([...this.keys, ...own, ...fromHost]);
    // Keep a copy, since the other replica's directory may be deleted. A read-only key file is managed by someone else.
    if (fromHost.has(this.setting.current)) await addKeys(this.file, fromHost).catch(() => undefined);
  }

  has(id: string): boolean {
    return this.keys.has(id);
  }

  get ids(): string[] {
    return [...this.keys.keys()];
  }

  /** What an operator must do, if this replica cannot encrypt. */
  get problem(): string | undefined {
    return this.has(this.setting.current) ? undefined : this.missingKeyMessage(this.setting.current);
  }

  private missingKeyMessage(id: string): string {
    const { host, file, current } = this.setting;
    const ifLost = id === current ? 'run "ingot key rotate --lost" and ' : '';
    const source =
      file === this.file && host === hostname() ? 'it from a backup or another replica' : `${file} from ${host}`;
    return (
      `this replica lacks the encryption key ${id}, so it cannot serve agents, or store or use secrets. Copy ${source} to ${this.file}; ` +
      `no restart is needed. If the key is lost, ${ifLost}apply the secrets again`
    );
  }

  private key(id: string): Buffer {
    // Rows that another replica has just re-encrypted can arrive before its notification.
    if (!this.has(id)) this.keys = new Map([...this.keys, ...readableKeys(this.file), ...this.keysOnThisHost()]);
    const key = this.keys.get(id);
    if (!key) throw new MissingKey(this.missingKeyMessage(id));
    return key;
  }

  encrypt(plain: string): string {
    const { current } = this.setting;
    const iv = randomBytes(IV_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.key(current), iv);
    const data = Buffer.concat([iv, cipher.update(plain), cipher.final(), cipher.getAuthTag()]);
    return `${SEALED}${current}:${data.toString('base64')}`;
  }

  decrypt(sealed: string): string {
    const [, id = '', encoded = ''] = sealed.split(':');
    const key = this.key(id);
    const data = Buffer.from(encoded, 'base64');
    try {
      const decipher = createDecipheriv('aes-256-gcm', key, data.subarray(0, IV_BYTES), { authTagLength: TAG_BYTES });
      decipher.setAuthTag(data.subarray(-TAG_BYTES));
      return Buffer.concat([decipher.update(data.subarray(IV_BYTES, -TAG_BYTES)), decipher.final()]).toString();
    } catch {
      throw new IngotError(
        'failed',
        'a stored secret has been altered in the database. Delete its record and apply it again',
      );
    }
  }
}
