<?php

// What php-cgi runs for the first request, whose body is the load line. It answers with the plan for later calls.

declare(strict_types=1);

require __DIR__ . '/bootstrap.php';

if (FissionConsole\LoadCheck::begin()) {
    require FissionConsole\Call::$plan['include'];
}
FissionConsole\LoadCheck::end();
