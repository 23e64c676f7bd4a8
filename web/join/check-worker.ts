import { packError } from '../../shared/errors.js';
import { checkData } from './file-check.js';

// A large file takes seconds to read, which must not hold up the page.
self.addEventListener('message', ({ data: { data, job } }) =>
  checkData(data, job).then(
    (warnings) => self.postMessage({ warnings }),
    (error) => self.postMessage({ error: packError(error) }),
  ),
);
