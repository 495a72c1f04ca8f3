<?php

// Fission's PHP server parses this file again for every request, so it is kept this short.

declare(strict_types=1);

/** @param array<string, mixed> $context */
function fission_console_adapter(array $context): void
{
    require_once __DIR__ . '/Json.php';
    require_once __DIR__ . '/Frame.php';
    require_once __DIR__ . '/Process.php';
    require_once __DIR__ . '/Adapter.php';
    static $adapter = new FissionConsole\Adapter();
    $adapter->serve($context['request'], $context['response']);
}
