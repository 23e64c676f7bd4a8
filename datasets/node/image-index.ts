import { existsSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { inputError } from '../../shared/errors.js';
import { TEST_SPLIT, TRAIN_SPLIT } from '../split-names.js';
import { findFiles } from './files.js';
import { IMAGE_SUFFIX } from './images.js';

const splitPath = (path: string) => path.normalize().split(/[\\/]+/);

/** Finds the images under a folder by the names that a labels file gives them. */
export class ImageIndex {
  /** By every ending of an image's path, with and without its suffix. */
  readonly #pathsByName = new Map<string, string[]>();

  private constructor(readonly folder: string) {}

  static async build(folder: string): Promise<ImageIndex> {
    const index = new ImageIndex(folder);
    for (const names of await findFiles(folder, IMAGE_SUFFIX)) {
      const path = join(folder, ...names);
      for (const start of names.keys()) {
        const name = names.slice(start).join('/').normalize().replace(/\.gz$/, '');
        for (const key of [name, name.replace(IMAGE_SUFFIX, '')]) {
          const paths = index.#pathsByName.get(key);
          // An empty list would grow to 17 places at its first push, and most names have one path.
          if (paths) paths.push(path);
          else index.#pathsByName.set(key, [path]);
        }
      }
    }
    return index;
  }

  get isEmpty(): boolean {
    return this.#pathsByName.size === 0;
  }

  /**
   * The images that a name could mean. It is a path from the folder, or else the end of one. It may lack its suffix, or
   * begin with the folders of another machine.
   */
  findAll(name: string): readonly string[] {
    const parts = splitPath(name);
    const hasSuffix = IMAGE_SUFFIX.test(name);
    const exact = name.startsWith('/') ? resolve(name) : join(this.folder, ...parts);
    if (hasSuffix && existsSync(exact)) return [exact];
    // Without a suffix, the end of a date such as 2024/5/1 would name the image 1.png.
    for (const start of hasSuffix ? parts.keys() : [0]) {
      const paths = this.#pathsByName.get(parts.slice(start).join('/'));
      if (paths) return paths;
    }
    return [];
  }

  /** The one image that a row names. `train/1.png` and `test/1.png` are told apart by the row's split. */
  find(name: string, where: string, isTest: boolean): string | undefined {
    const paths = this.findAll(name);
    if (paths.length < 2) return paths[0];
    const inSplit = paths.filter((path) => (isTest ? TEST_SPLIT : TRAIN_SPLIT).test(this.listFolders(path).join('/')));
    if (inSplit.length === 1) return inSplit[0];
    throw inputError(`${where}: "${name}" could be ${paths[0]} or ${paths[1]}. Give its folder too.`);
  }

  /** The subfolders that lead to an image. */
  listFolders(path: string): string[] {
    return splitPath(relative(this.folder, path)).slice(0, -1);
  }
}
