<?php

declare(strict_types=1);

namespace FissionConsole;

// The adapter's child process: serves one function over the socket on descriptor 3.

ini_set('display_errors', 'stderr');
ini_set('log_errors', '0');
ini_set('memory_limit', '-1'); // The pod sets the limit.

require __DIR__ . '/autoload.php';

(static function (): void {
    $socket = fopen('php://fd/3', 'r+');
    array_map(class_exists(...), [Handler::class, Answers::class, Failure::class, Json::class, Bom::class]);
    fwrite($socket, (new Frame(['ready' => true]))->pack());

    $first = Frame::read($socket) ?? exit;
    $handler = new Handler($first->head['load'], realpath($first->head['root']));
    $call = null;
    // Given back when memory runs out, so that there is room to say so.
    $reserve = str_repeat(' ', 1 << 18);
    register_shutdown_function(static function () use ($socket, $handler, &$call, &$reserve): void {
        $reserve = null;
        if ($call) {
            fwrite($socket, $handler->lastAnswer()->pack());
        }
    });
    while ($call = Frame::read($socket)) {
        fwrite($socket, $handler->call($call)->pack());
    }
})();
