<?php

// phpcs:disable PSR1.Files.SideEffects

declare(strict_types=1);

require __DIR__ . '/Call.php';
require __DIR__ . '/Output.php';

spl_autoload_register(static function (string $class): void {
    if (str_starts_with($class, 'FissionConsole\\')) {
        require __DIR__ . '/' . substr($class, strlen('FissionConsole\\')) . '.php';
    }
});

// start.sh removes PHP's own, which knows nothing of the output that we hold.
if (!function_exists('flush')) {
    function flush(): void
    {
        FissionConsole\Output::flush();
    }
}
