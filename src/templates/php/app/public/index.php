<?php

// A front controller: it takes every path that is not a static file in this folder.
// Open it on the function's own host name, where forms work. Set the variable PASSWORD to log in.

declare(strict_types=1);

session_start(['cookie_httponly' => true, 'cookie_samesite' => 'Lax', 'use_strict_mode' => true]);
$password = (string) getenv('PASSWORD');
$problem = $password === '' ? 'Set the variable PASSWORD first.' : '';

if (isset($_POST['logout'])) {
    $_SESSION = [];
} elseif (is_string($_POST['name'] ?? null) && is_string($_POST['password'] ?? null) && $password !== '') {
    if (hash_equals($password, $_POST['password'])) {
        session_regenerate_id(true);
        $_SESSION['name'] = $_POST['name'];
        error_log("{$_POST['name']} logged in"); // This goes to the call's log.
    } else {
        $problem = 'Wrong password.';
    }
}
?>
<!doctype html>
<title>Log in</title>
<form method="post">
    <?php if (isset($_SESSION['name'])) : ?>
        <h1>Hello, <?= htmlspecialchars($_SESSION['name']) ?>!</h1>
        <button name="logout">Log out</button>
    <?php else : ?>
        <p><?= $problem ?></p>
        <label>Name <input name="name" required></label>
        <label>Password <input name="password" type="password" required></label>
        <button>Log in</button>
    <?php endif ?>
</form>
