<?php

// What php-cgi runs for each call. The user's file is included here, so that it runs in the global scope.

declare(strict_types=1);

require __DIR__ . '/bootstrap.php';

FissionConsole\Call::answer(require FissionConsole\Call::begin());
